# Routes a reading by its kind. Nine in ten are of the last one.
receive: {from: plant, topic: readings}
steps:
  - switch:
      - {when: /reading/sensor/kind = 'alarm', steps: [{send: {to: plant, topic: by-kind/alarm}}]}
      - {when: /reading/sensor/kind = 'battery', steps: [{send: {to: plant, topic: by-kind/battery}}]}
      - {when: /reading/sensor/kind = 'current', steps: [{send: {to: plant, topic: by-kind/current}}]}
      - {when: /reading/sensor/kind = 'door', steps: [{send: {to: plant, topic: by-kind/door}}]}
      - {when: /reading/sensor/kind = 'flow', steps: [{send: {to: plant, topic: by-kind/flow}}]}
      - {when: /reading/sensor/kind = 'humidity', steps: [{send: {to: plant, topic: by-kind/humidity}}]}
      - {when: /reading/sensor/kind = 'level', steps: [{send: {to: plant, topic: by-kind/level}}]}
      - {when: /reading/sensor/kind = 'noise', steps: [{send: {to: plant, topic: by-kind/noise}}]}
      - {when: /reading/sensor/kind = 'position', steps: [{send: {to: plant, topic: by-kind/position}}]}
      - {when: /reading/sensor/kind = 'power', steps: [{send: {to: plant, topic: by-kind/power}}]}
      - {when: /reading/sensor/kind = 'pressure', steps: [{send: {to: plant, topic: by-kind/pressure}}]}
      - {when: /reading/sensor/kind = 'speed', steps: [{send: {to: plant, topic: by-kind/speed}}]}
      - {when: /reading/sensor/kind = 'torque', steps: [{send: {to: plant, topic: by-kind/torque}}]}
      - {when: /reading/sensor/kind = 'vibration', steps: [{send: {to: plant, topic: by-kind/vibration}}]}
      - {when: /reading/sensor/kind = 'voltage', steps: [{send: {to: plant, topic: by-kind/voltage}}]}
      - {when: /reading/sensor/kind = 'temperature', steps: [{send: {to: plant, topic: by-kind/temperature}}]}
