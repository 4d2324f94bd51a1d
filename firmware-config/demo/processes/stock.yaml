# A stock list in CSV becomes a JSON file of what is running low.
name: stock
settings: {least: 100}
receive: {from: inbox, match: "*.csv"}
steps:
  - foreach:
      select: /row[quantity < $settings/least]
      steps:
        - assign:
            $line/sku: $item/sku
            $line/quantity: number($item/quantity)
            $list/reorder[]: $line
  - send: {to: outbox, name: "{substring-before($meta/file, '.')}.json", format: json}
    in: list
