steps:
  - validate: orders05.xsd
