input:
  mqtt: {urls: ["tcp://@host@:@port@"], client_id: @id@, topics: [@id@/in], qos: 1, clean_session: false}
buffer:
  memory: {}
