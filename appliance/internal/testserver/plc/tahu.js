// The edge node "press" of the group "g", made of Eclipse Tahu's client. Its argument is a broker's port.
// It publishes what comes as JSON on the topic "do": {data, device, options}.
// What the edge node "gw" publishes it decodes, and passes on as one line of text on the topic "seen".
const tahu = require("sparkplug-client");

const node = tahu.newClient({
  serverUrl: "tcp://127.0.0.1:" + process.argv[2],
  username: "ada",
  password: "lovelace",
  groupId: "g",
  edgeNode: "press",
  clientId: "tahu",
  keepalive: 600,
});

function birth() {
  node.publishNodeBirth({
    timestamp: Date.now(),
    metrics: [
      { name: "Node Control/Rebirth", type: "Boolean", value: false },
      { name: "temp", alias: 1, type: "Int16", value: -1 },
      { name: "count", alias: 2, type: "UInt32", value: 4294967295 },
      { name: "job", type: "DataSet", value: { numOfColumns: 2, types: ["Int32", "String"], columns: ["n", "s"], rows: [[-2, "Öl"]] } },
      { name: "motor", type: "Template", value: { templateRef: "Motor", metrics: [{ name: "rpm", type: "Float", value: 21.7 }] } },
    ],
  });
  node.publishDeviceBirth("door", { timestamp: Date.now(), metrics: [{ name: "open", alias: 3, type: "Boolean", value: true }] });
}

function describe(metric) {
  const properties = Object.values(metric.properties ?? {}).map((p) => `[${p.value}]`);
  return `${metric.name}=${metric.value}${properties.join("")}${metric.isHistorical ? "(historical)" : ""}`;
}

node.on("birth", () => {
  birth();
  node.client.subscribe(["do", "spBv1.0/g/+/gw/#"], () => console.log("listening"));
});
node.on("ncmd", (payload) => payload.metrics.some((m) => m.name === "Node Control/Rebirth" && m.value) && birth());

// Tahu's own listener takes every message for Sparkplug.
const [sparkplugListener] = node.client.listeners("message");
node.client.removeAllListeners("message");
node.client.on("message", (topic, message) => {
  if (topic !== "do") return sparkplugListener(topic, message);
  const { data, device, options } = JSON.parse(message);
  const payload = { timestamp: Date.now(), metrics: data };
  if (device) node.publishDeviceData(device, payload, options);
  else node.publishNodeData(payload, options);
});
node.on("message", (topic, payload) => {
  const metrics = payload.metrics.filter((m) => m.name !== "Node Control/Rebirth").map(describe);
  node.client.publish("seen", [topic.split("/")[2], ...metrics].join(" "));
});
