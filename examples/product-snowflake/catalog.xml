<?xml version="1.0" encoding="UTF-8"?>
<catalog>
  <product sku="TEA" in="HOT" changed="2024-01-01T00:00:00Z"><name>Green tea</name><price>4.50</price></product>
  <product sku="TEA" in="HOT" changed="2024-03-01T00:00:00Z"><price>4.90</price></product>
  <product sku="POT" in="WARE" changed="2024-01-01T00:00:00Z"><name>Teapot</name><price>19.90</price></product>
  <category code="HOT" in="FOOD"><name>Hot drinks</name></category>
  <!-- No record describes HOME, so it is inferred. -->
  <category code="WARE" in="HOME"><name>Tableware</name></category>
  <department code="FOOD"><name>Food</name></department>
</catalog>
