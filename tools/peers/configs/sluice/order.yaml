name: order
receive: {from: plant, topic: @id@/in}
trigger: {delivery: @mode@}
steps:
  - translate: order.xsl
  - send: {to: plant, topic: @id@/out}
