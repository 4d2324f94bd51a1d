<!-- Writes the rows of LINEITEM for a bulk load. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:output method="text" encoding="UTF-8"/>
  <xsl:template match="/">
    <xsl:for-each select="tpch/lineitem">
      <xsl:value-of select="l_orderkey"/><xsl:text>|</xsl:text>
      <xsl:value-of select="l_partkey"/><xsl:text>|</xsl:text>
      <xsl:value-of select="l_linenumber"/><xsl:text>|</xsl:text>
      <xsl:value-of select="l_quantity"/><xsl:text>|</xsl:text>
      <xsl:value-of select="l_extendedprice"/><xsl:text>|</xsl:text>
      <xsl:value-of select="l_shipdate"/><xsl:text>|</xsl:text>
      <xsl:value-of select="l_comment"/><xsl:text>|&#10;</xsl:text>
    </xsl:for-each>
  </xsl:template>
</xsl:stylesheet>
