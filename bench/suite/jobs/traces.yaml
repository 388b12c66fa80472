source: {multiline: {start: '^[IWE]\d{8} '}}
