# An order goes to the CRM, and from there into TPC-H's tables. This version has
# each anomaly that the optimizer knows, once.
receive: {from: plant, topic: idoc}
variables: {draft: }                                      # never used
steps:
  - validate: orders05.xsd
  - assign: {$quantity: "0"}                              # overwritten
  - assign: {$quantity: sum(/ORDERS05/IDOC/E1EDP01/MENGE)}  # never read
  - call: check                                           # validates again
  - {translate: idoc-to-crm.xsl, as: preview}             # never read
  - switch:                                               # the commonest type is late
      - when: /ORDERS05/IDOC/E1EDK01/BSART = 'UB'
        steps:
          - signal: stock-transfer
          - send: {to: plant, topic: refused}             # never reached
      - when: count(//E1EDP01) > 999 and count(//E1EDP01) < 100
        steps:                                            # it can never hold
          - signal: too-long
      - when: /ORDERS05/IDOC/E1EDK01/BSART = 'FO'
        steps:
          - {translate: idoc-to-crm.xsl, trusted: true}
          - validate: crm.xsd                             # of a trusted result
          - {invoke: {to: customers, key: "/order/party[1]/name"}, as: customer}
          - assign: {$msg/order/customer: $customer/row/key, $msg/order/contract: $customer/row/contract}
      - when: /ORDERS05/IDOC/E1EDK01/BSART = 'KB'
        steps:
          - {translate: idoc-to-crm.xsl, trusted: true}
          - validate: crm.xsd                             # of a trusted result
      - when: /ORDERS05/IDOC/E1EDK01/BSART = 'NB'
        steps:
          - {translate: idoc-to-crm.xsl, trusted: true}
          - validate: crm.xsd                             # of a trusted result
          - {invoke: {to: customers, key: "/order/party[1]/name"}, as: customer}
          - assign: {$msg/order/customer: $customer/row/key, $msg/order/segment: $customer/row/segment}
      - when: /ORDERS05/IDOC/E1EDK01/BSART = 'NB' and /ORDERS05/IDOC/E1EDK01/CURCY = 'USD'
        steps:                                            # the path before takes these
          - signal: foreign-currency
      - otherwise:
          - signal: unknown-order-type
  - switch:
      - when: /order/@currency = 'CHF'
        steps: []                                         # nothing to do
  - fork:                                                 # two lanes begin alike
      - steps:
          - {translate: xslt/crm-to-tpch.xsl, as: head}
          - {translate: xslt/orders-table.xsl, in: head, as: head}
          - {send: {to: warehouse, name: "orders-{/order/@id}.tbl"}, in: head}
      - steps:
          - {translate: xslt/crm-to-tpch.xsl, as: items}
          - {translate: xslt/lineitem-table.xsl, in: items, as: items}
          - {send: {to: warehouse, name: "lineitem-{/order/@id}.tbl"}, in: items}
      - steps:
          - send: {to: crm, topic: orders}
  - assign:                                               # mostly constant
      $status/status/system: {text: gateway}
      $status/status/type: {text: ORDERS}
      $status/status/order: string(/order/@id)
      $status/status/code: 53
      $status/status/text: {text: Application document posted}
  - {send: {to: plant, topic: status}, in: status}
