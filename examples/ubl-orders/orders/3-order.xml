<?xml version="1.0" encoding="UTF-8"?>
<Order xmlns="urn:oasis:names:specification:ubl:schema:xsd:Order-2"
    xmlns:cac="urn:oasis:names:specification:ubl:schema:xsd:CommonAggregateComponents-2"
    xmlns:cbc="urn:oasis:names:specification:ubl:schema:xsd:CommonBasicComponents-2">
  <cbc:ID>PO-2</cbc:ID>
  <cbc:IssueDate>2024-02-02</cbc:IssueDate>
  <cbc:DocumentCurrencyCode>EUR</cbc:DocumentCurrencyCode>
  <cac:BuyerCustomerParty>
    <cac:Party>
      <cbc:EndpointID schemeID="0088">4000000000013</cbc:EndpointID>
      <cac:PartyName><cbc:Name>Harbour Canteen</cbc:Name></cac:PartyName>
      <cac:PostalAddress><cbc:CityName>Leith</cbc:CityName></cac:PostalAddress>
    </cac:Party>
  </cac:BuyerCustomerParty>
  <cac:OrderLine>
    <cac:LineItem>
      <cbc:ID>1</cbc:ID>
      <cbc:Quantity unitCode="EA">1</cbc:Quantity>
      <cbc:LineExtensionAmount currencyID="EUR">700.00</cbc:LineExtensionAmount>
      <cac:Item><cbc:Name>Oven</cbc:Name></cac:Item>
    </cac:LineItem>
  </cac:OrderLine>
</Order>
