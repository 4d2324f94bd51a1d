process: readings
device: pump-house
settings: {deadband: 0.5}
tests:
  - name: small changes are dropped until they add up
    inputs:
      - {topic: sensors/a, body: {time: 1, value: 20}}
      - {topic: sensors/a, body: {time: 2, value: 20.25}}
      - {topic: sensors/b, body: {time: 3, value: 20.25}}
      - {topic: sensors/a, body: {time: 4, value: 20.5}}
      - {topic: sensors/a, body: {time: 5, value: 19}}
    wait: 5m
    expect:
      sends:
        - to: uplink
          target: fleet/pump-house/readings
          body:
            - {s: a, t: 1, v: 20}
            - {s: b, t: 3, v: 20.25}
            - {s: a, t: 4, v: 20.5}
            - {s: a, t: 5, v: 19}

  - name: nothing leaves before the batch is due
    input: {topic: sensors/a, file: samples/reading.json}
    wait: 4m
    expect:
      sends: []
      state: {key: sensors/a, body: {sent: 61.5}}

  - name: a reading without a number does not spoil the state
    state: {key: sensors/a, body: {sent: 20}}
    input: {topic: sensors/a, body: {time: 1, value: null}}
    expect:
      fault: no-value
      state: {key: sensors/a, body: {sent: 20}}
