# This device's settings. Processes go in processes/ beside this file, or come in
# a bundle. After a change: systemctl restart sluice

# The default is the host's name.
# device: gw-01

# The values of ${NAME} are in /etc/default/sluice.
# connections:
#   plant: {url: "mqtt://127.0.0.1:1883"}
#   cloud: {url: "mqtts://broker.example", username: gw-01, password: "${CLOUD_PASSWORD}"}

data: data
