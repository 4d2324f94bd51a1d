# The tuned process with stylesheets that are rewritten too: they make the tables
# straight from the CRM's order, with no TPC-H document in between.
receive: {from: plant, topic: idoc-fused}
steps:
  - validate: orders05.xsd
  - assign: {$type: string(/ORDERS05/IDOC/E1EDK01/BSART)}
  - switch:
      - when: $type = 'NB'
        steps:
          - translate: idoc-to-crm.xsl
          - {invoke: {to: customers, key: "/order/party[1]/name"}, as: customer}
          - assign: {$msg/order/customer: $customer/row/key, $msg/order/segment: $customer/row/segment}
      - when: $type = 'FO'
        steps:
          - translate: idoc-to-crm.xsl
          - {invoke: {to: customers, key: "/order/party[1]/name"}, as: customer}
          - assign: {$msg/order/customer: $customer/row/key, $msg/order/contract: $customer/row/contract}
      - when: $type = 'KB'
        steps:
          - translate: idoc-to-crm.xsl
      - when: $type = 'UB'
        steps:
          - signal: stock-transfer
      - otherwise:
          - signal: unknown-order-type
  - {translate: xslt/crm-to-orders-table.xsl, as: head}
  - {send: {to: warehouse, name: "orders-{/order/@id}.tbl"}, in: head}
  - {translate: xslt/crm-to-lineitem-table.xsl, as: items}
  - {send: {to: warehouse, name: "lineitem-{/order/@id}.tbl"}, in: items}
  - send: {to: crm, topic: orders}
  - assign:
      $status: {xml: "<status><system>gateway</system><type>ORDERS</type><order/><code>53</code><text>Application document posted</text></status>"}
      $status/status/order: string(/order/@id)
  - {send: {to: plant, topic: status}, in: status}
