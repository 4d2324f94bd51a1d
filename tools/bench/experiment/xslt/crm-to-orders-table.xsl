<!-- crm-to-tpch.xsl and orders-table.xsl, fused by hand. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:output method="text" encoding="UTF-8"/>
  <xsl:template match="/order">
    <xsl:value-of select="@id"/><xsl:text>|</xsl:text>
    <xsl:value-of select="customer"/><xsl:text>|</xsl:text>
    <xsl:value-of select="format-number(sum(lines/line/amount), '0.00')"/><xsl:text>|</xsl:text>
    <xsl:value-of select="date"/><xsl:text>|</xsl:text>
    <xsl:value-of select="party[1]/name"/><xsl:text>|&#10;</xsl:text>
  </xsl:template>
</xsl:stylesheet>
