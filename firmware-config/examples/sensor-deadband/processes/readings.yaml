name: readings
settings: {deadband: 1}
receive: {from: plant, topic: sensors/+}
trigger: {key: $meta/topic}   # each sensor's readings in order, sensors side by side
state: {key: $meta/topic}     # and a $state for each
steps:
  - switch:
      - when: not(number(/value) = number(/value))
        steps:
          - signal: no-value

  # Compared with the last value that was sent, so that a slow drift shows too.
  - filter: >-
      not($state/sent)
      or /value - $state/sent >= $settings/deadband
      or $state/sent - /value >= $settings/deadband
  - assign:
      $state/sent: number(/value)
      $short/s: substring-after($meta/topic, '/')
      $short/t: /time
      $short/v: /value

  # What follows runs once for each batch.
  - aggregate: {count: 20, timeout: 5m}
    in: short
  - send: {to: uplink, topic: "fleet/{$meta/device}/readings", format: json}
