name: reading
receive: {from: plant, topic: @id@/in}
trigger: {delivery: @mode@}
steps:
  - filter: /quality = 'good'
  - assign: {$out/sensor: /id, $out/sequence: /seq, $out/celsius: /temp_dC div 10}
  - send: {to: plant, topic: @id@/out, format: json}
    in: out
