process: orders
settings: {plant: "0100"}
tests:
  - name: an order becomes an invoice
    input: {file: samples/order.xml}
    expect:
      sends:
        - to: outbox
          target: invoice-1001.xml
          body: |
            <invoice order="1001" plant="0100">
              <item sku="BOLT-M8" amount="10.00"/>
              <item sku="NUT-M8" amount="4.80"/>
            </invoice>

  - name: an order without lines is refused
    input: {body: <order id="1002"/>}
    expect: {fault: empty-order}
