# Batched, as the buffer's documentation advises.
input:
  batched:
    child:
      mqtt: {urls: ["tcp://@host@:@port@"], client_id: @id@, topics: [@id@/in], qos: 1, clean_session: false}
    policy: {count: 100, period: 10ms}
buffer:
  sqlite: {path: ./buffer.db}
