# The careless process, tuned by hand: no anomaly, no fork, and a mapping to TPC-H
# that makes only what is loaded.
receive: {from: plant, topic: idoc-tuned}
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
  - {translate: xslt/crm-to-loaded.xsl, as: tpch}
  - {translate: xslt/orders-table.xsl, in: tpch, as: head}
  - {send: {to: warehouse, name: "orders-{/order/@id}.tbl"}, in: head}
  - {translate: xslt/lineitem-table.xsl, in: tpch, as: items}
  - {send: {to: warehouse, name: "lineitem-{/order/@id}.tbl"}, in: items}
  - send: {to: crm, topic: orders}
  - assign:
      $status: {xml: "<status><system>gateway</system><type>ORDERS</type><order/><code>53</code><text>Application document posted</text></status>"}
      $status/status/order: string(/order/@id)
  - {send: {to: plant, topic: status}, in: status}
