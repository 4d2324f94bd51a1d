process: stock
tests:
  - name: only what is running low is listed
    input:
      name: monday.csv
      body: |
        sku;quantity
        A;99
        B;100
        C;0
    expect:
      sends:
        - target: monday.json
          body: {reorder: [{sku: A, quantity: 99}, {sku: C, quantity: 0}]}
