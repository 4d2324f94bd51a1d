const r = msg.payload;
if (r.quality !== "good") {
    return null;
}
msg.payload = {sensor: r.id, sequence: r.seq, celsius: r.temp_dC / 10};
return msg;
