http: {enabled: false}
metrics: {none: {}}
logger: {level: WARN}
pipeline:
  processors:
    - mapping: from "./map.blobl"
output:
  mqtt: {urls: ["tcp://@host@:@port@"], client_id: @id@-out, topic: @id@/out, qos: 1, max_in_flight: 64}
