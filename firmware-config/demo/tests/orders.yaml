process: orders
tests:
  - name: a standard order is translated
    input: {file: tests/data/orders05.xml}
    expect:
      sends: [{to: plant, target: crm/orders/4500017311, file: tests/data/expected.xml}]

  - name: an IDoc without its control record is invalid
    input: {body: <ORDERS05><IDOC BEGIN="1"/></ORDERS05>}
    expect: {fault: invalid}
