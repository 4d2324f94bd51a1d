<!-- Totals an order's lines by material, grouping with a key as XSLT 1.0 must. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:output omit-xml-declaration="yes" encoding="UTF-8"/>
  <xsl:key name="material" match="E1EDP01" use="E1EDP19/IDTNR"/>
  <xsl:template match="/">
    <materials>
      <xsl:for-each select="ORDERS05/IDOC/E1EDP01[generate-id() = generate-id(key('material', E1EDP19/IDTNR)[1])]">
        <xsl:variable name="lines" select="key('material', E1EDP19/IDTNR)"/>
        <material id="{E1EDP19/IDTNR}" lines="{count($lines)}" quantity="{sum($lines/MENGE)}"/>
      </xsl:for-each>
    </materials>
  </xsl:template>
</xsl:stylesheet>
