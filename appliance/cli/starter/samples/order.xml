<order id="1001">
  <line sku="BOLT-M8" quantity="40" price="0.25"/>
  <line sku="NUT-M8" quantity="40" price="0.12"/>
</order>
