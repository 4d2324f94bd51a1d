<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:output indent="yes"/>
  <xsl:param name="plant"/>

  <xsl:template match="/order">
    <invoice order="{@id}" plant="{$plant}">
      <xsl:apply-templates select="line"/>
    </invoice>
  </xsl:template>

  <xsl:template match="line">
    <item sku="{@sku}" amount="{format-number(@quantity * @price, '0.00')}"/>
  </xsl:template>
</xsl:stylesheet>
