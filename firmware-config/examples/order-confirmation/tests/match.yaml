process: match
tests:
  - name: an order meets its confirmation
    inputs:
      - {from: order, file: samples/order.xml}
      - {from: confirmation, file: samples/confirmation.json, after: 1d}
    expect:
      sends:
        - target: orders/confirmed/4711
          body: {order: "4711", ordered: 400, confirmed: 400, delivery: "2026-04-01"}

  - name: the confirmation may come first, and may differ
    inputs:
      - {from: confirmation, body: {order: "4711", quantity: 250}}
      - {from: order, file: samples/order.xml}
    expect:
      sends: [{target: orders/changed/4711, body: {order: "4711", ordered: 400, confirmed: 250}}]

  - name: after two days an order is overdue
    input: {from: order, file: samples/order.xml}
    wait: 2d
    expect:
      sends: [{target: orders/overdue/4711, body: {order: "4711", ordered: 400}}]

  - name: a confirmation of nothing becomes a dead letter
    input: {from: confirmation, file: samples/confirmation.json}
    wait: 2d
    expect: {fault: no-such-order}
