<!-- Writes the rows of ORDERS for a bulk load. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:output method="text" encoding="UTF-8"/>
  <xsl:template match="/">
    <xsl:for-each select="tpch/orders">
      <xsl:value-of select="o_orderkey"/><xsl:text>|</xsl:text>
      <xsl:value-of select="o_custkey"/><xsl:text>|</xsl:text>
      <xsl:value-of select="o_totalprice"/><xsl:text>|</xsl:text>
      <xsl:value-of select="o_orderdate"/><xsl:text>|</xsl:text>
      <xsl:value-of select="o_comment"/><xsl:text>|&#10;</xsl:text>
    </xsl:for-each>
  </xsl:template>
</xsl:stylesheet>
