device: bench
connections:
  plant: {url: "mqtt://127.0.0.1:1883"}
  crm: {url: "mqtt://127.0.0.1:1883"}
  warehouse: {url: "file:warehouse"}
  customers: {url: "csv:tables/customers.csv", key: name}
