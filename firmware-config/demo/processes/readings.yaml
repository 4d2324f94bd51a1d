# A sensor's tenths of a degree become degrees, under the plant's own topic.
name: readings
settings: {plant: "0000"}
receive: {from: plant, topic: sensors/+}
steps:
  - assign:
      $out/sensor: /id
      $out/sequence: /seq
      $out/celsius: /temp_dC div 10
  - send: {to: plant, topic: "plant/{$settings/plant}/{/id}", format: json}
    in: out
