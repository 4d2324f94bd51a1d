name: validate
receive: {from: plant, topic: unchecked}
steps:
  - validate: orders05.xsd
