# English Wikipedia, with one article in each row. Its licence is CC BY-SA.
source: hf:wikimedia/wikipedia
hub_config: 20231101.en
column: text
layout: paragraphs
revision: main
