process: stock
tests:
  - name: each good row is published, and the bad one fails alone
    input: {file: samples/stock.csv}
    expect:
      fault: bad-quantity
      sends:
        - {target: stock/0100/BOLT-M8, body: {material: BOLT-M8, quantity: 1200, unit: PCE}}
        - {target: stock/0100/OIL-46, body: {material: OIL-46, quantity: 12.5, unit: L}}
        - {target: stock/0200/NUT-M8, body: {material: NUT-M8, quantity: 0, unit: PCE}}

  - name: commas do as well as semicolons
    input:
      name: stock.csv
      body: |
        Plant,Material No,Quantity,Unit
        0100,BOLT-M8,7,PCE
    expect:
      sends: [{target: stock/0100/BOLT-M8, body: {material: BOLT-M8, quantity: 7, unit: PCE}}]
