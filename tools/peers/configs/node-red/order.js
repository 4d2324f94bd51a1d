const text = (s) => s[0].replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
const roles = {AG: "buyer", WE: "ship-to"};
const idoc = msg.payload.ORDERS05.IDOC[0], head = idoc.E1EDK01[0], date = idoc.EDI_DC40[0].CREDAT[0];
let out = `<order id="${text(head.BELNR)}" currency="${text(head.CURCY)}">`;
out += `<date>${date.slice(0, 4)}-${date.slice(4, 6)}-${date.slice(6, 8)}</date>`;
for (const p of idoc.E1EDKA1) {
    out += `<party role="${roles[p.PARVW[0]] || "other"}"><name>${text(p.NAME1)}</name>` +
        `<city>${text(p.ORT01)}</city><country>${text(p.LAND1)}</country></party>`;
}
out += "<lines>";
for (const l of idoc.E1EDP01) {
    const qty = Number(l.MENGE[0]), sku = l.E1EDP19.find((id) => id.QUALF[0] === "002");
    out += `<line no="${Number(l.POSEX[0])}"><sku>${text(sku.IDTNR)}</sku><text>${text(l.E1EDP19[0].KTEXT)}</text>` +
        `<qty>${qty}</qty><amount>${(qty * l.VPREI[0]).toFixed(2)}</amount><due>${text(l.E1EDP20[0].EDATU)}</due></line>`;
}
msg.payload = out + "</lines></order>";
return msg;
