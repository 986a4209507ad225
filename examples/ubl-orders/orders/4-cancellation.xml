<?xml version="1.0" encoding="UTF-8"?>
<OrderCancellation xmlns="urn:oasis:names:specification:ubl:schema:xsd:OrderCancellation-2"
    xmlns:cac="urn:oasis:names:specification:ubl:schema:xsd:CommonAggregateComponents-2"
    xmlns:cbc="urn:oasis:names:specification:ubl:schema:xsd:CommonBasicComponents-2">
  <cbc:ID>CA-1</cbc:ID>
  <cbc:IssueDate>2024-02-02</cbc:IssueDate>
  <cbc:CancellationNote>Ordered in error</cbc:CancellationNote>
  <cac:OrderReference><cbc:ID>PO-2</cbc:ID></cac:OrderReference>
  <cac:BuyerCustomerParty>
    <cac:Party>
      <cbc:EndpointID schemeID="0088">4000000000013</cbc:EndpointID>
      <cac:PartyName><cbc:Name>Harbour Canteen</cbc:Name></cac:PartyName>
      <cac:PostalAddress><cbc:CityName>Leith</cbc:CityName></cac:PostalAddress>
    </cac:Party>
  </cac:BuyerCustomerParty>
</OrderCancellation>
