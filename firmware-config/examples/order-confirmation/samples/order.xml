<order id="4711"><material>BOLT-M8</material><quantity>400</quantity></order>
