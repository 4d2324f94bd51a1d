name: stock
receive: {from: drop, match: "*.csv", format: csv}
trigger: {mode: serial}   # a later list must not be overtaken by an earlier one
steps:
  # What follows runs once for each row. A bad row fails alone.
  - split: {select: /row, fail: part}
  - switch:
      - when: not(/row/Quantity >= 0)
        steps:
          - signal: {name: bad-quantity, detail: "{/row/Material_x0020_No} has the quantity {/row/Quantity}"}
  - assign:
      $level/material: string(/row/Material_x0020_No)
      $level/quantity: number(/row/Quantity)
      $level/unit: string(/row/Unit)
  - send: {to: plant, topic: "stock/{/row/Plant}/{$level/material}", format: json, retain: true}
    in: level
