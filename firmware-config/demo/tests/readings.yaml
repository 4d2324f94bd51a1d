process: readings
settings: {plant: "0100"}
tests:
  - name: tenths become degrees
    input: {topic: sensors/pump-1, body: {id: pump-1, seq: 7, temp_dC: 615}}
    expect:
      sends: [{target: plant/0100/pump-1, body: {sensor: pump-1, sequence: 7, celsius: 61.5}}]
