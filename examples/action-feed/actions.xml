<?xml version="1.0" encoding="UTF-8"?>
<Actions>
  <Action op="NEW" at="01.02.2024 09:00" seq="1">
    <Account id="7"><Owner>North Mill</Owner><Tier>B</Tier><CreditLimit>1.000</CreditLimit></Account>
  </Action>
  <Action op="NEW" at="01.02.2024 10:00" seq="2">
    <Account id="8"><Owner>South Yard</Owner><Tier>B</Tier></Account>
  </Action>
  <!-- Two changes in one minute: seq orders them, and only their result makes a version. -->
  <Action op="UPD" at="05.02.2024 12:00" seq="4">
    <Account id="7"><CreditLimit>2.500,50</CreditLimit></Account>
  </Action>
  <Action op="UPD" at="05.02.2024 12:00" seq="3">
    <Account id="7"><Tier>P</Tier><CreditLimit>2.000</CreditLimit></Account>
  </Action>
  <Action op="VIEW" at="06.02.2024 08:00" seq="5">
    <Account id="7"><Page>statements</Page></Account>
  </Action>
  <Action op="DEL" at="07.02.2024 17:00" seq="6"><Account id="8"/></Action>
</Actions>
