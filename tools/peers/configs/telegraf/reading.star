load("json.star", "json")

def apply(metric):
    f = metric.fields
    if f["quality"] != "good":
        return None
    body = json.encode({"sensor": f["id"], "sequence": int(f["seq"]), "celsius": f["temp_dC"] / 10})
    f.clear()
    f["body"] = body
    return metric
