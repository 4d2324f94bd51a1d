process: load
tests:
  - name: an order becomes a customer, an order and its lines
    input: {file: samples/order.xml}
    expect:
      sends:
        - params: {key: 27, name: L'Atelier Müller, segment: MACHINERY}
        - params: {key: 4500020001, customer: 27, total: 69.85, date: "2026-03-12", priority: 3-MEDIUM}
        - params: {order: 4500020001, number: 10, part: BOLT-M8, quantity: 40, price: 10.00}
        - params: {order: 4500020001, number: 20, part: HINGE-90, quantity: 3, price: 59.85}

  - name: a rush order is urgent
    input:
      body: |
        <ORDERS05><IDOC>
          <E1EDK01><BSART>SO</BSART></E1EDK01>
          <E1EDKA1><PARVW>AG</PARVW><PARTN>0000100031</PARTN></E1EDKA1>
        </IDOC></ORDERS05>
    expect:
      sends:
        - params: {segment: BUILDING}
        - params: {priority: 1-URGENT}

  - name: a buyer who is not in the table writes nothing
    input:
      body: |
        <ORDERS05><IDOC>
          <E1EDK01><BSART>NB</BSART></E1EDK01>
          <E1EDKA1><PARVW>AG</PARVW><PARTN>0000999999</PARTN></E1EDKA1>
        </IDOC></ORDERS05>
    expect: {fault: rejected}

  - name: another type of order is refused
    input: {body: <ORDERS05><IDOC><E1EDK01><BSART>UB</BSART></E1EDK01></IDOC></ORDERS05>}
    expect: {fault: unknown-order-type}
