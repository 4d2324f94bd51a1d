device: @id@
connections:
  plant: {url: "mqtt://@host@:@port@"}
