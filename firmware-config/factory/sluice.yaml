# This device's settings. Edit them with any editor, Notepad included; they are
# read at each boot. If they are broken, the serial port says why, and the last
# good ones run.

# Without a name, the device draws a unique one and prints it on the serial port.
# device: gw-01

# connections:
#   plant: {url: "mqtt://192.168.1.10:1883"}
#   cloud: {url: "mqtts://broker.example", username: gw-01, password: "${CLOUD_PASSWORD}"}

# Bundles, updates and commands come over this connection. They must be signed
# with a key whose .pub file is in a folder "keys" beside this file.
# control: {connection: cloud}

serial:
  port: console      # or a tty, such as /dev/ttyUSB0
  format: console    # or json
  summary: 1m
