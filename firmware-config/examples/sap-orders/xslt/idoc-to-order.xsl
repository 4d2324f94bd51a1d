<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:template match="/ORDERS05">
    <xsl:variable name="day" select="IDOC/EDI_DC40/CREDAT"/>
    <xsl:variable name="buyer" select="IDOC/E1EDKA1[PARVW = 'AG']"/>
    <order key="{IDOC/E1EDK01/BELNR}" date="{substring($day, 1, 4)}-{substring($day, 5, 2)}-{substring($day, 7, 2)}">
      <buyer partner="{$buyer/PARTN}" name="{$buyer/NAME1}"/>
      <xsl:apply-templates select="IDOC/E1EDP01"/>
    </order>
  </xsl:template>

  <xsl:template match="E1EDP01">
    <line number="{number(POSEX)}" part="{E1EDP19[QUALF = '002']/IDTNR}" quantity="{number(MENGE)}"
          price="{format-number(MENGE * VPREI, '0.00')}"/>
  </xsl:template>
</xsl:stylesheet>
