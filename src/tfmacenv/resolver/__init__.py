"""Target + Matrix + Request -> Plan, or the reasons why not. Pure and offline."""
