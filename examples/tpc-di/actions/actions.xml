<?xml version="1.0" encoding="UTF-8"?>
<TPCDI:Actions xmlns:TPCDI="http://www.tpc.org/tpc-di">
  <TPCDI:Action ActionType="NEW" ActionTS="2024-01-08T09:00:00">
    <Customer C_ID="3" C_GNDR="x" C_TIER="1">
      <Name><C_L_NAME>Example</C_L_NAME></Name>
      <Address><C_CITY>Ayton</C_CITY></Address>
      <ContactInfo><C_PHONE_1><C_AREA_CODE>202</C_AREA_CODE><C_LOCAL>555-0143</C_LOCAL></C_PHONE_1></ContactInfo>
      <Account CA_ID="30"><CA_NAME>Savings</CA_NAME></Account>
    </Customer>
  </TPCDI:Action>
  <TPCDI:Action ActionType="ADDACCT" ActionTS="2024-02-01T09:00:00">
    <Customer C_ID="3"><Account CA_ID="31"><CA_NAME>Trading</CA_NAME></Account></Customer>
  </TPCDI:Action>
  <TPCDI:Action ActionType="UPDCUST" ActionTS="2024-03-01T09:00:00">
    <Customer C_ID="3"><Address><C_CITY>Beeton</C_CITY></Address></Customer>
  </TPCDI:Action>
  <TPCDI:Action ActionType="CLOSEACCT" ActionTS="2024-04-01T09:00:00">
    <Customer C_ID="3"><Account CA_ID="30"/></Customer>
  </TPCDI:Action>
</TPCDI:Actions>
