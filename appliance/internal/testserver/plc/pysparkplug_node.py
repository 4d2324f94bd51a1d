"""The edge node "press" of the group "g", made of pysparkplug. Its argument is a broker's port.
Like tahu.js it logs in as "ada", publishes the values that come as JSON on the topic "do",
and passes on what the edge node "gw" publishes as one line of text on the topic "seen"."""
import dataclasses
import json
import queue
import sys
from datetime import datetime, timezone

import pysparkplug as psp

T = psp.DataType
PORT = int(sys.argv[1])
TIME = 1893456000000  # of every metric
METRICS = {
    "temp": (T.INT16, -1),
    "small": (T.INT8, -128),
    "count": (T.UINT32, 4294967295),
    "id": (T.INT64, -9007199254740993),
    "flow": (T.FLOAT, 21.7),
    "job": (T.STRING, "Öl"),
    "since": (T.DATETIME, datetime(2030, 1, 2, 3, 4, 5, tzinfo=timezone.utc)),
    "levels": (T.INT16_ARRAY, (-30000, 30000)),
    "lamps": (T.BOOLEAN_ARRAY, (False, False, True)),
    "names": (T.STRING_ARRAY, ("a", "")),
}


class TerseClient(psp.Client):
    """Leaves the names and the types out of NDATA, as the specification has it."""

    def publish(self, message, *, include_dtypes=False):
        if isinstance(message.payload, psp.NData):
            metrics = tuple(dataclasses.replace(m, name=None) for m in message.payload.metrics)
            message = dataclasses.replace(message, payload=dataclasses.replace(message.payload, metrics=metrics))
            include_dtypes = False
        super().publish(message, include_dtypes=include_dtypes)


def metric(name, value):
    return psp.Metric(TIME, name, METRICS[name][0], value=value, alias=1 + list(METRICS).index(name))


def describe(m):
    value = "null" if m.is_null else f"{m.value:g}" if m.datatype == T.DOUBLE else m.value
    return f"{m.name}={value}{'(historical)' if m.is_historical else ''}"


def see(_, message):
    metrics = [message.payload.bd_seq_metric] if isinstance(message.payload, psp.NDeath) else message.payload.metrics
    words = [describe(m) for m in metrics if m.name != "Node Control/Rebirth"]
    mqtt.publish("seen", " ".join([message.topic.message_type, *words]))


def command(_, message):
    if any(m.name == "Node Control/Rebirth" and m.value for m in message.payload.metrics):
        rebirths.put(True)


def do(_client, _data, message):
    names = list(METRICS)
    node.update([metric(names[m["alias"] - 1], m["value"]) for m in json.loads(message.payload)["data"]])


rebirths = queue.Queue()
client = TerseClient(client_id="pysparkplug", username="ada", password="lovelace")
node = psp.EdgeNode("g", "press", [metric(name, value) for name, (_, value) in METRICS.items()], client, command)
node.register(psp.Device("door", [psp.Metric(TIME, "open", T.BOOLEAN, value=True)]))
node.subscribe(psp.Topic("g", "+", "gw"), psp.QoS.AT_MOST_ONCE, see)

# The library has no way to use other topics than Sparkplug's, so those go through its MQTT client.
mqtt = client._client
mqtt.message_callback_add("do", do)
client._subscriptions["do"] = psp.QoS.AT_MOST_ONCE
# Its own birth comes back once the broker has all its subscriptions.
node.subscribe(psp.Topic("g", psp.MessageType.NBIRTH, "press"), psp.QoS.AT_MOST_ONCE, lambda *_: print("listening", flush=True))

while True:  # it is born only by connecting
    node.connect("127.0.0.1", port=PORT)
    rebirths.get()
    node.disconnect()
