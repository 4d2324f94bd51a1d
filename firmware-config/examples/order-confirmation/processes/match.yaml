name: match
receive:
  - {from: plant, topic: orders/placed, as: order, key: /order/@id}
  - {from: supplier, match: "*.json", as: confirmation, key: /order}
trigger:
  join: {mode: all, timeout: 2d, on_timeout: run}
steps:
  - switch:
      - when: not($order/order)
        steps:
          - signal: no-such-order
      - when: not($confirmation/order)
        steps:
          - assign: {$status: {text: overdue}}
      - when: $confirmation/quantity = number($order/order/quantity)
        steps:
          - assign: {$status: {text: confirmed}}
      - otherwise:
          - assign: {$status: {text: changed}}
  - assign:
      $result/order: string($order/order/@id)
      $result/ordered: number($order/order/quantity)
      $result/confirmed: $confirmation/quantity   # left out if there is none
      $result/delivery: $confirmation/delivery
  - send: {to: plant, topic: "orders/{$status}/{$result/order}", format: json}
    in: result
