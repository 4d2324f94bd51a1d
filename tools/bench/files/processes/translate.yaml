name: translate
receive: {from: plant, topic: idoc}
steps:
  - translate: idoc-to-crm.xsl
  - send: {to: plant, topic: crm}
