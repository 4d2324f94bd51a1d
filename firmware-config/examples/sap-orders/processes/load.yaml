name: load
receive: {from: plant, topic: idoc/orders}
steps:
  - switch:
      - when: /ORDERS05/IDOC/E1EDK01/BSART = 'NB'
        steps:
          - assign: {$priority: {text: 3-MEDIUM}}
      - when: /ORDERS05/IDOC/E1EDK01/BSART = 'SO'
        steps:
          - assign: {$priority: {text: 1-URGENT}}
      - otherwise:
          - signal: unknown-order-type

  - translate: xslt/idoc-to-order.xsl

  - invoke: {to: customers, key: /order/buyer/@partner, required: true}
    as: customer

  # The writes below are one transaction. A message can be delivered twice, so
  # each of them can be repeated without harm.
  - send:
      to: warehouse
      sql: >-
        insert into customer values (:key, :name, :segment)
        on conflict (c_custkey) do update set c_name = excluded.c_name, c_mktsegment = excluded.c_mktsegment
      params:
        key: $customer/row/custkey
        name: /order/buyer/@name
        segment: $customer/row/segment
  - send:
      to: warehouse
      sql: insert into orders values (:key, :customer, :total, :date, :priority) on conflict do nothing
      params:
        key: /order/@key
        customer: $customer/row/custkey
        total: round(sum(/order/line/@price), 2)
        date: /order/@date
        priority: $priority
  - foreach:
      select: /order/line
      steps:
        - send:
            to: warehouse
            sql: insert into lineitem values (:order, :number, :part, :quantity, :price) on conflict do nothing
            params:
              order: /order/@key
              number: $item/@number
              part: $item/@part
              quantity: $item/@quantity
              price: $item/@price
