<!-- crm-to-tpch.xsl and lineitem-table.xsl, fused by hand. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:output method="text" encoding="UTF-8"/>
  <xsl:template match="/order">
    <xsl:variable name="order" select="string(@id)"/>
    <xsl:for-each select="lines/line">
      <xsl:value-of select="$order"/><xsl:text>|</xsl:text>
      <xsl:value-of select="sku"/><xsl:text>|</xsl:text>
      <xsl:value-of select="@no"/><xsl:text>|</xsl:text>
      <xsl:value-of select="qty"/><xsl:text>|</xsl:text>
      <xsl:value-of select="amount"/><xsl:text>|</xsl:text>
      <xsl:value-of select="due"/><xsl:text>|</xsl:text>
      <xsl:value-of select="text"/><xsl:text>|&#10;</xsl:text>
    </xsl:for-each>
  </xsl:template>
</xsl:stylesheet>
