ROLES = {"AG": "buyer", "WE": "ship-to"}

def text(s):
    return s.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")

def suffixes(f, name):
    found = []
    for i in range(len(f)):
        suffix = "_%d" % i if i else ""
        if name + suffix not in f:
            break
        found.append(suffix)
    return found

def apply(metric):
    f = dict(metric.fields.items())
    date = f["CREDAT"]
    out = ['<order id="%s" currency="%s"><date>%s-%s-%s</date>' % (f["BELNR"], f["CURCY"], date[:4], date[4:6], date[6:8])]
    for n in suffixes(f, "PARVW"):
        out.append('<party role="%s"><name>%s</name><city>%s</city><country>%s</country></party>' % (
            ROLES.get(f["PARVW" + n], "other"), text(f["NAME1" + n]), text(f["ORT01" + n]), text(f["LAND1" + n])))
    out.append("<lines>")
    for n in suffixes(f, "POSEX"):
        qty = float(f["MENGE" + n])
        cents = int(qty * float(f["VPREI" + n]) * 100 + 0.5)
        out.append('<line no="%d"><sku>%s</sku><text>%s</text><qty>%s</qty><amount>%d.%d%d</amount><due>%s</due></line>' % (
            int(f["POSEX" + n], 10), text(f["IDTNR" + n]) if f["QUALF" + n] == "002" else "", text(f["KTEXT" + n]),
            int(qty) if qty == int(qty) else qty, cents // 100, cents // 10 % 10, cents % 10, f["EDATU" + n]))
    metric.fields.clear()
    metric.fields["body"] = "".join(out) + "</lines></order>"
    return metric
