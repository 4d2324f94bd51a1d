<!-- crm-to-tpch.xsl without the tables that are not loaded. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:output omit-xml-declaration="yes" encoding="UTF-8"/>
  <xsl:template match="/order">
    <xsl:variable name="order" select="string(@id)"/>
    <tpch>
      <orders>
        <o_orderkey><xsl:value-of select="@id"/></o_orderkey>
        <o_custkey><xsl:value-of select="customer"/></o_custkey>
        <o_totalprice><xsl:value-of select="format-number(sum(lines/line/amount), '0.00')"/></o_totalprice>
        <o_orderdate><xsl:value-of select="date"/></o_orderdate>
        <o_comment><xsl:value-of select="party[1]/name"/></o_comment>
      </orders>
      <xsl:for-each select="lines/line">
        <lineitem>
          <l_orderkey><xsl:value-of select="$order"/></l_orderkey>
          <l_partkey><xsl:value-of select="sku"/></l_partkey>
          <l_linenumber><xsl:value-of select="@no"/></l_linenumber>
          <l_quantity><xsl:value-of select="qty"/></l_quantity>
          <l_extendedprice><xsl:value-of select="amount"/></l_extendedprice>
          <l_shipdate><xsl:value-of select="due"/></l_shipdate>
          <l_comment><xsl:value-of select="text"/></l_comment>
        </lineitem>
      </xsl:for-each>
    </tpch>
  </xsl:template>
</xsl:stylesheet>
