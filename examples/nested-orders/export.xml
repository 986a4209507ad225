<?xml version="1.0" encoding="UTF-8"?>
<Export xmlns="urn:example:shop" exported="2024-03-10T06:00:00Z">
  <Customer id="C-1">
    <Name>Café Müller &amp; Co</Name>
    <Address type="Billing"><City>Köln</City></Address>
    <Address type="Shipping"><City>Bonn</City></Address>
    <Orders>
      <Order number="101">
        <Placed>2024-03-01</Placed>
        <Item sku="TEA"><Quantity>2</Quantity><Price>4.50</Price></Item>
        <Item sku="POT"><Quantity>1</Quantity><Price>19.90</Price></Item>
      </Order>
      <Order number="102">
        <Placed>2024-03-08</Placed>
        <Item sku="TEA"><Quantity>10</Quantity><Price>4.25</Price></Item>
      </Order>
    </Orders>
  </Customer>
  <Customer id="C-2">
    <Name>Harbour Books</Name>
    <Address type="Billing"><City>Leith</City></Address>
    <Orders/>
  </Customer>
</Export>
