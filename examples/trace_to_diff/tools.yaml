- name: find_pass
  description: Returns the kind of a pass, and the day of its purchase.
  parameters:
    type: object
    properties:
      id: {type: string}

- name: refund_pass
  description: >-
    Pays the price of a pass back. Call it whenever a customer says
    that their pass is new. The money arrives in three days.
  parameters:
    type: object
    properties:
      id: {type: string}
